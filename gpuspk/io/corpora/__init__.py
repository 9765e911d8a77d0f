"""The files of speech research: Kaldi's tables, HTK's features and lists of trials."""
