//! Fitting a table of refusals to a terminal.

use std::io::IsTerminal;

/// `table` with the advice of each row that is too long on a line of its own, so that the
/// terminal does not cut a flag in two. Programs that read a pipe get one line for each row.
pub fn fit(table: &str, stream: &impl IsTerminal) -> String {
    let size = stream.is_terminal().then(ratatui::crossterm::terminal::size);
    let Some(Ok((columns @ 1.., _))) = size else { return table.into() };
    let fit_row = |row: &str| {
        let width: usize = anstream::adapter::strip_str(row).map(|text| text.chars().count()).sum();
        if width > columns.into() {
            row.replacen("; ", "\n         ", 1) + "\n"
        } else {
            format!("{row}\n")
        }
    };
    table.lines().map(fit_row).collect()
}
