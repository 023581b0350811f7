"""From files of each kind to sheets of text. `sheets.read_sheets` is the entrance."""
