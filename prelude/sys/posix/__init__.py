"""Linux and macOS. The rest of the prelude imports these modules from `sys`, never from here."""
