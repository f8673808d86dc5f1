//! What a person can be shown of a cell, beyond the text that the model gets.

use dashr_macros::data;

use crate::sessions::Record;

/// It is logged before the cell's result, if there is anything in it.
#[data]
#[derive(PartialEq)]
pub struct Displayed {
    /// The id of the call that ran the cell.
    pub call_id: String,
    /// The values that it displayed or ended with, and that have a form other than text.
    #[optional]
    pub values: Vec<Rich>,
    /// The exception that ended it.
    pub raised: Option<Raised>,
}

impl Record for Displayed {
    const TYPE: &'static str = "cell/displayed";
}

/// One value in several forms.
#[data]
#[derive(PartialEq)]
pub struct Rich {
    /// As it stands in the cell's result, unless that was shortened.
    pub text: String,
    /// From its `_repr_html_`. It is the cell's own markup, and is not to be trusted.
    pub html: Option<String>,
    /// If it is a dataframe.
    pub table: Option<Table>,
}

/// Some rows and columns of a dataframe, with its index as the first column if it has one.
#[data]
#[derive(PartialEq)]
pub struct Table {
    /// The headings.
    pub columns: Vec<String>,
    /// A text for each heading. An empty row stands for the rows that were left out there.
    pub rows: Vec<Vec<String>>,
    /// How many rows and columns the dataframe has in all.
    pub shape: (u64, u64),
}

/// An exception.
#[data]
#[derive(PartialEq)]
pub struct Raised {
    /// Its class, such as `IndexError`.
    pub name: String,
    /// Its message.
    pub message: String,
    /// Its traceback, as it stands in the cell's result.
    pub traceback: String,
}
