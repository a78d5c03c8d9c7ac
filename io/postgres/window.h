extern const struct source_mode window_mode;
