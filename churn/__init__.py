"""The churn scoring library. It never imports Prefect."""
