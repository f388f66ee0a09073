//! One dialect for each host.

mod claude_code;

pub use claude_code::ClaudeCode;
