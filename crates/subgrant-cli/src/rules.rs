//! An authority's rules, as `check` and `view` show them.

use subgrant_core::authority::{Binds, Block};

/// One line for each rule. Where several ancestors impose the same one, it is shown once.
pub(crate) fn lines(blocks: &[Block]) -> Vec<String> {
    let mut lines = Vec::new();
    for block in blocks {
        let whom = if block.binds == Binds::Descendants { ", for sub-agents" } else { "" };
        let line = format!("{}{whom}: {}", block.scope, block.rules);
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}
