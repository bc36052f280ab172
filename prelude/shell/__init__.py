"""The one runner of shell commands, behind `bash()`, `!` and `%%bash`."""
