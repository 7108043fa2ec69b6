"""From a drive in any dataset's format to samples: the rules that all raw logs share."""
