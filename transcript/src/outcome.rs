//! What a direct call gave, and the parts that its text is made of.

use std::sync::Arc;

use dashr_sdk::kernels::{Displayed, Raised, Rich};
use dashr_sdk::message::Image;

use crate::{Call, Change};

#[derive(Clone, Debug)]
pub struct CallOutcome {
    pub call: Arc<Call>,
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    pub changes: Vec<Change>,
    pub displayed: Option<Displayed>,
}

/// A part of a result.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Value(&'a Rich),
    Raised(&'a Raised),
}

impl CallOutcome {
    /// The text, with each value and the exception in place of their own words. One whose words
    /// were cut from the text follows the part before it.
    pub fn pieces(&self) -> Vec<Piece<'_>> {
        let values = self.displayed.iter().flat_map(|it| &it.values);
        let raised = self.displayed.iter().flat_map(|it| &it.raised);
        let values = values.map(|it| (it.text.trim_matches('\n'), Piece::Value(it)));
        let raised = raised.map(|it| (it.traceback.trim_matches('\n'), Piece::Raised(it)));
        let (mut pieces, mut rest) = (Vec::new(), self.text.as_str());
        for (words, piece) in values.chain(raised) {
            let (before, after) = match (rest.split_once(words), &piece) {
                (Some(split), _) => split,
                (None, Piece::Raised(_)) => (rest, ""),
                (None, _) => ("", rest),
            };
            pieces.extend([Piece::Text(before.trim_matches('\n')), piece]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.trim_matches('\n')));
        pieces.retain(|piece| *piece != Piece::Text(""));
        pieces
    }

    /// Whether a line of the text only tells the model of one of the pictures.
    pub fn names_a_picture(&self, line: &str) -> bool {
        line.starts_with('[') && self.images.iter().any(|it| line.contains(it.path.as_str()))
    }
}
