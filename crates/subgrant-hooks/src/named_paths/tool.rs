//! What a tool seems to do with its files, from its name. A model cannot choose that name.

use super::Words;

const READS: &str = "analyze attach blame chat diff find get info inspect list log navigate open \
                     outline overview read review search send show skill stat status tree upload \
                     view workflow";

/// These outweigh the others, as in `search_and_replace` and `get_screenshot`.
const WRITES: &str = "append apply copy create delete download edit export fix format insert move \
                      patch remove rename replace save screenshot set update write";

const TAKES_FOLDERS: &str = "delete move mv remove rename rm rmdir";
const OF_FILES: &str = "dir directory file filesystem folder fs path";

/// Their paths are those of a repository on another machine.
const FORGES: &str = "bitbucket gitea github gitlab";

#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// It changes no file on this machine.
    Reads,
    /// It changes all but its source.
    Copies,
    /// It moves or removes a folder with all that it holds.
    TakesFolders,
    /// It may change any of them. This goes for a tool whose name says nothing, too.
    Changes,
}

impl Effect {
    /// `tool` may start with its server's name, as `mcp__fs__read_file` does.
    pub(super) fn of(tool: &str) -> Effect {
        let (whole, own) = (Words::of(tool), Words::of(tool.rsplit("__").next().unwrap_or(tool)));
        let stages = own.has("git") && own.has("add commit");
        if whole.has(FORGES) && !own.has("download")
            || (own.has(READS) || stages) && !own.has(WRITES)
        {
            Effect::Reads
        } else if own.has(TAKES_FOLDERS) && (whole.has(OF_FILES) || own.0.len() == 1) {
            Effect::TakesFolders
        } else if own.has("copy cp") {
            Effect::Copies
        } else {
            Effect::Changes
        }
    }
}
