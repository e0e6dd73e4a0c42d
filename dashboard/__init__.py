"""The CTP dashboard: Streamlit pages over `ctp_engine`."""
