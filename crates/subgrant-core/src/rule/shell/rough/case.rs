//! Where a `case` has its patterns. They stand where a command might, and run nothing.

use super::word::Piece;

/// How far one list of commands has got in its `case`s.
#[derive(Default)]
pub(super) struct Cases {
    open: usize,
    expects_pattern: bool,
}

impl Cases {
    /// Takes in the `pieces` that `operator` ends, before the text `rest`. True if they are a pattern.
    pub(super) fn take(&mut self, pieces: &[Piece], operator: &str, rest: &str) -> bool {
        let is_keyword = |piece: &Piece, keyword| piece.word.written == keyword;
        let first = pieces.iter().find(|piece| !piece.is_prefix());
        let opens = first.is_some_and(|it| is_keyword(it, "case"));
        if opens {
            self.open += 1;
            self.expects_pattern = true;
        }
        let last = if opens { pieces.last() } else { pieces.first() };
        if last.is_some_and(|it| is_keyword(it, "esac")) {
            self.open = self.open.saturating_sub(1);
            self.expects_pattern = false;
        }
        let is_pattern = self.expects_pattern && matches!(operator, "|" | ")");
        self.expects_pattern = match operator {
            "|" | "\n" => self.expects_pattern,
            // The first `;` of `;;` ends a command, and the second ends nothing.
            ";" => {
                self.open > 0
                    && (rest.starts_with(';') || pieces.is_empty() && self.expects_pattern)
            }
            _ => false,
        };
        is_pattern
    }
}
