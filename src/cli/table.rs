//! Plain, aligned tables. Every cell is escaped here.

use comfy_table::{CellAlignment, ColumnConstraint, presets};

use super::output::plain;

pub(super) struct Table {
    table: comfy_table::Table,
    to_the_right: Vec<bool>,
}

impl Table {
    /// A heading that starts with `>` is over a column of numbers.
    pub(super) fn new(headings: &[&str]) -> Self {
        let mut table = Self::of_fields();
        table.table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        table.to_the_right = headings.iter().map(|heading| heading.starts_with('>')).collect();
        table
    }

    /// Labels and their values, with no headings.
    pub(super) fn of_fields() -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        Self { table, to_the_right: Vec::new() }
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.table.add_row(cells.into_iter().map(|cell| plain(&cell)));
    }

    /// Adds a line for each value, with the label on the first. So `None` adds nothing.
    pub(super) fn field(&mut self, mut label: &str, values: impl IntoIterator<Item = impl ToString>) {
        for value in values {
            self.row([std::mem::take(&mut label).into(), value.to_string()]);
        }
    }

    pub(super) fn render(mut self) -> String {
        for (index, column) in self.table.column_iter_mut().enumerate() {
            column.set_padding((0, 2)).set_constraint(ColumnConstraint::ContentWidth);
            if self.to_the_right.get(index) == Some(&true) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.table.trim_fmt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let mut table = Table::new(&["NAME", ">CORES", "STATE"]);
        table.row(["名前", "8", "ok"].map(String::from));
        table.row(["a\nb", "128", ""].map(String::from));
        assert_eq!(table.render(), "NAME  CORES  STATE\n名前      8  ok\na\\nb    128");
    }
}
