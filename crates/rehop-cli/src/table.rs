//! Aligned columns of text for people.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Width, presets};
use rehop_core::text::escape;

/// Rows that are aligned at once, so that a long list needs no memory.
const ROWS_AT_ONCE: usize = 500;

/// Writes rows with every cell escaped. The columns in `counts` are aligned to the right.
pub(crate) fn write<const N: usize>(
    to: &mut dyn Write,
    counts: &[usize],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut rows = rows.into_iter().peekable();
    let mut widths = [0; N];
    while rows.peek().is_some() {
        let mut table = comfy_table::Table::new();
        let escaped = |row: [String; N]| row.map(|cell| escape(&cell).into_owned());
        table.load_style(presets::NOTHING);
        table.add_rows(rows.by_ref().take(ROWS_AT_ONCE).map(escaped));
        let needed = table.column_max_content_widths();
        for (column, width) in table.column_iter_mut().zip(&mut widths) {
            *width = needed[column.index].saturating_add(2).max(*width);
            column.set_padding((0, 2));
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(*width)));
            if counts.contains(&column.index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(to, "{}", table.trim_fmt())?;
    }
    Ok(())
}

/// A length of time in the largest unit of which it has two.
pub(crate) fn age(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7_200 => format!("{}m", seconds / 60),
        7_200..172_800 => format!("{}h", seconds / 3_600),
        _ => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_never_narrow_and_a_cell_stays_on_its_line() {
        let first = [["日本語", "1", "a\nb"], ["x", "100", ""]];
        let rows = first.into_iter().chain([["y", "2", "c"]; ROWS_AT_ONCE]);
        let mut text = Vec::new();
        write(&mut text, &[1], rows.map(|row| row.map(String::from))).unwrap();
        let lines = Vec::from_iter(str::from_utf8(&text).unwrap().lines());
        assert_eq!(lines[..2], [r"日本語    1  a\nb", "x       100"]);
        assert_eq!(lines[2..], ["y         2  c"; ROWS_AT_ONCE]);
    }
}
