//! Text that a user or a program has chosen, and that must not act on a terminal.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

/// It is displayed with each control character, and each other that cannot be seen, as an escape such as `\u{1b}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text(pub String);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for c in self.0.chars() {
            match c {
                '"' | '\'' | '\\' => shown.push(c),
                _ => write!(shown, "{}", c.escape_debug())?,
            }
        }
        f.pad(&shown)
    }
}
