"""Job parameters and logic. This package does not import Prefect."""
