"""Files and frames in; formulas and the record of dropped rows. Private."""
