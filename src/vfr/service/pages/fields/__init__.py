"""Display a JSON output as labelled fields, and edit it in a form."""
