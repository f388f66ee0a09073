//! One dialect for each host.
//!
//! Codex and Gemini CLI put each call into Claude Code's words, so that one policy serves all three.

mod claude_code;
mod codex;
mod common;
mod gemini;
mod hook_file;
mod translated;

pub use claude_code::ClaudeCode;
pub use codex::Codex;
pub use gemini::Gemini;
