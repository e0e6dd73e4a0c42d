"""What a fit produces and a question needs: the members, their graph, and the states that the cohort covers."""
