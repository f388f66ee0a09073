//! Programs that move many files, or files that they name themselves: archivers, `rsync`, `curl`.

use percent_encoding::percent_decode_str;

use crate::rule::shell::argument::{Argument, Form};
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::filter::{Filter, NameGlob, Searcher};
use crate::rule::shell::folders::joined;
use crate::rule::shell::programs::lists;
use crate::rule::shell::usage::Named;
use crate::rule::shell::words::UNKNOWN;

/// Programs that copy a whole folder after one of the verbs `cp`, `copy` or `sync`.
const UPLOADERS: &str = "aws azcopy docker gcloud gsutil kubectl mc podman rclone";

const LOOPBACK: &str = "localhost 127.0.0.1 0.0.0.0";

/// The words of such a program, sorted.
struct Words<'a> {
    all: &'a [Argument],
    operands: Vec<Argument>,
    filter: Filter,
}

impl Words<'_> {
    fn of(all: &[Argument]) -> Words<'_> {
        let mut filter = Filter::by(Searcher::Archiver);
        let (mut operands, mut folder, mut rest) = (Vec::new(), None, all.iter());
        while let Some(word) = rest.next() {
            let attached = word.paths().unwrap_or_default().iter();
            for glob in attached.filter_map(|text| text.strip_prefix("--exclude=")) {
                filter.skip(glob);
            }
            match word.text.as_str() {
                "--exclude" => filter.skip(rest.next().map_or("", |glob| &glob.text)),
                "-x" => rest.by_ref().for_each(|glob| filter.skip(&glob.text)),
                "-C" | "--directory" => folder = rest.next().and_then(Argument::known),
                text if text.starts_with("--directory=") => folder = text.split('=').nth(1),
                // This is the command with which `rsync` signs in.
                "-e" | "--rsh"
                    if rest.as_slice().first().is_some_and(|it| it.text.starts_with("ssh")) =>
                {
                    _ = rest.next()
                }
                text if text.starts_with('-') => {}
                text => operands.push(match folder.filter(|_| word.known().is_some()) {
                    Some(folder) => Argument::literal(&joined(folder, text)),
                    None => word.clone(),
                }),
            }
        }
        // These take names back from the exclusions.
        let included = all.iter().filter_map(|word| word.text.strip_prefix("--include="));
        if !filter.names.is_empty() {
            let names = included.filter(|glob| !glob.contains('/'));
            filter.names.extend(names.map(|glob| NameGlob::Take(glob.replace(UNKNOWN, "*"))));
        }
        Words { all, operands, filter }
    }

    fn has_flag(&self, flag: char) -> bool {
        let is_flags = |text: &&str| text.starts_with('-') && !text.starts_with("--");
        self.all.iter().map(|word| word.text.as_str()).filter(is_flags).any(|it| it.contains(flag))
    }

    fn has(&self, list: &str) -> bool {
        self.all.iter().any(|word| lists(list, &word.text))
    }

    fn read_whole(&self, sources: &[Argument]) -> Vec<Named> {
        let known = sources.iter().filter(|source| source.paths().is_some());
        known.map(|it| Named::new(Access::Read, Reach::Below, it).filtered(&self.filter)).collect()
    }

    fn removed(&self, sources: &[Argument]) -> Vec<Named> {
        let read = self.read_whole(sources).into_iter();
        read.map(|file| Named { access: Access::Write, ..file }).collect()
    }

    fn sources(&self) -> &[Argument] {
        self.operands.split_last().map_or(&[], |(_, sources)| sources)
    }
}

/// What the program `name` reads and writes beyond the files that its words name.
pub(super) fn files_of(name: &str, all: &[Argument]) -> Vec<Named> {
    let words = || Words::of(all);
    let has = |list| all.iter().any(|word| lists(list, &word.text));
    match name {
        "aria2c" | "curl" | "http" | "wget" | "xh" => downloaded(name, all),
        "rsync" => synced(&words()),
        "scp" => words().read_whole(words().sources()),
        "borg" | "rar" | "restic" if has("a backup create") => {
            words().read_whole(&words().operands)
        }
        "ditto" | "mksquashfs" => without_advice(words().read_whole(words().sources())),
        "pax" if words().has_flag('w') => without_advice(words().read_whole(&words().operands)),
        "kubectl" if has("create") => {
            let values = all.iter().filter_map(|word| word.known()?.strip_prefix("--from-file="));
            without_advice(words().read_whole(&Vec::from_iter(values.map(Argument::literal))))
        }
        "cpio" | "pax" if words().has_flag('o') || words().has_flag('p') => vec![named_by_input()],
        "7z" | "7za" | "7zz" | "bsdtar" | "gtar" | "gzip" | "jar" | "tar" | "zip" => {
            archived(name, &words())
        }
        "python" if has("tarfile zipfile") && has("-c --create") => {
            without_advice(words().read_whole(&words().operands))
        }
        _ if has("copy cp rsync sync") && lists(UPLOADERS, name) && !has("exec run") => {
            let mut files = words().read_whole(words().sources());
            if let [.., source, target] = words().operands.as_slice()
                && let Some((_, file)) =
                    source.text.rsplit_once('/').filter(|_| source.text.contains("://"))
                && target.known().is_some_and(|folder| folder == "." || folder.ends_with('/'))
            {
                let saved = Argument::literal(&joined(&target.text, file));
                files.push(Named::new(Access::MayWrite, Reach::Itself, &saved));
            }
            if lists("aws rclone", name) { files } else { without_advice(files) }
        }
        _ => Vec::new(),
    }
}

/// For a program that has no `--exclude`.
fn without_advice(files: Vec<Named>) -> Vec<Named> {
    files.into_iter().map(|file| file.filtered(&Filter::default())).collect()
}

/// Stands for the files that another command of the line lists.
fn named_by_input() -> Named {
    Named::new(Access::Read, Reach::Itself, &Argument { text: UNKNOWN.into(), form: Form::Spread })
}

fn archived(name: &str, words: &Words<'_>) -> Vec<Named> {
    let first = words.all.first().map_or("", |word| &word.text);
    let is_tar_create = first == "--create"
        || first.contains('c') && first.chars().all(|letter| letter.is_ascii_alphabetic());
    let mut files = match name {
        "zip" if words.has_flag('R') => words.read_whole(&[Argument::literal(".")]),
        "gzip" | "zip" if words.has_flag('r') => words.read_whole(&words.operands),
        "7z" | "7za" | "7zz" if first == "a" => words.read_whole(&words.operands),
        "bsdtar" | "gtar" | "jar" | "tar" if is_tar_create || words.has_flag('c') => {
            words.read_whole(&words.operands)
        }
        _ => Vec::new(),
    };
    if words.has("--remove-files -sdel") || name == "zip" && words.has_flag('m') {
        files.extend(words.removed(words.operands.get(1..).unwrap_or_default()));
    }
    files.extend(words.has("-@ -T --files-from --files-from=-").then(named_by_input));
    files
}

fn synced(words: &Words<'_>) -> Vec<Named> {
    let mut files = words.read_whole(words.sources());
    if words.has("--remove-source-files") {
        files.extend(words.removed(words.sources()));
    }
    let is_local = |path: &&Argument| path.paths().is_some() && !path.text.contains(':');
    let Some(target) = words.operands.last().filter(is_local) else { return files };
    if words.has_flag('n') || words.has("--dry-run") {
        return files;
    }
    if words.all.iter().any(|word| word.text.starts_with("--del")) {
        files.push(Named::new(Access::Write, Reach::Below, target));
    }
    for source in words.sources().iter().filter(is_local) {
        // With a last `/`, it copies what the folder holds, as `cp -r folder/.` does.
        let contents = source.known().filter(|path| path.ends_with('/'));
        let source = contents.map_or(source.clone(), |it| Argument::literal(&format!("{it}.")));
        let copy = Named::new(Access::Write, Reach::Below, &source).filtered(&words.filter);
        files.push(Named { into: Some(target.clone()), ..copy });
    }
    files
}

/// The files that a download is saved as, those that it sends, and those that a server on this
/// machine would serve from the working directory.
fn downloaded(name: &str, words: &[Argument]) -> Vec<Named> {
    let texts = || words.iter().map(|word| word.text.as_str());
    let short = || texts().filter(|text| text.starts_with('-') && !text.starts_with("--"));
    let value_of = |list| texts().skip_while(|text| !lists(list, text)).nth(1);
    let keeps_name = match name {
        "aria2c" => true,
        "wget" => !short().any(|flags| flags.contains('O')),
        _ => {
            short().any(|flags| flags.contains('O'))
                || texts().any(|it| it.starts_with("--remote-name"))
        }
    };
    let folder = value_of("-P --directory-prefix --output-dir").unwrap_or_default();
    let mut files = Vec::new();
    let mut add = |access, reach, path: &str| {
        files.push(Named::new(access, reach, &Argument::literal(path)));
    };
    for (host, path) in texts().filter_map(|text| text.split_once("://")?.1.split_once('/')) {
        let path = path.split(['?', '#', UNKNOWN]).next().unwrap_or_default();
        if keeps_name && !path.is_empty() && !path.ends_with('/') {
            let name = path.rsplit('/').next().unwrap_or_default();
            add(Access::MayWrite, Reach::Itself, &joined(folder, name));
        }
        // Only a hidden name is looked for, so that a call of an API costs no look at the disk.
        let is_hidden = path.split('/').any(|name| name.starts_with('.'));
        if is_hidden && lists(LOOPBACK, host.split(':').next().unwrap_or_default()) {
            add(Access::MayRead, Reach::IfThere, path);
        }
    }
    let local = texts().filter_map(|text| text.strip_prefix("file://"));
    for path in local.filter(|path| path.contains('%')) {
        add(Access::MayRead, Reach::IfThere, &percent_decode_str(path).decode_utf8_lossy());
    }
    // As in `-sLo.env`.
    let attached = short().filter_map(|flags| flags.split_once(['o', 'O'])).map(|(_, file)| file);
    for file in attached.filter(|file| file.contains('.')) {
        add(Access::MayWrite, Reach::Itself, file);
    }
    // Curl expands `{a,b}` itself.
    let uploads = value_of("-T --upload-file").filter(|files| files.starts_with('{'));
    for file in uploads.unwrap_or_default().split(['{', ',', '}']).filter(|it| !it.is_empty()) {
        add(Access::MayRead, Reach::Itself, file);
    }
    files
}
