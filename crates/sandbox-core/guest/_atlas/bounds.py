"""The fixed limits of a run. The host defines them, in `python/bounds.rs`, and sends them."""

max_files: int
max_entries: int
max_path_bytes: int
max_figures: int
max_displays: int
max_display_bytes: int
max_notes: int
max_result_bytes: int
max_result_depth: int
max_digits: int
max_unasked_digits: int
max_record_bytes: int
max_call_bytes: int
max_text_chars: int
max_type_chars: int
max_message_chars: int
max_traceback_chars: int
max_packages: int
max_named_packages: int
