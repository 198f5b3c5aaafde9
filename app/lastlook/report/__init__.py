"""An experiment's report: its contents, its methods paragraph and its HTML."""
