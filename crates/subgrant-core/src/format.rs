//! The ledger's formats. Each one fixes how entries are written and the rules that judge them.

named_enum! {
    /// The `v` of an entry, and so the edition of the rules by which it was decided.
    ///
    /// A rule is never corrected in place, or ledgers that it once passed would stop verifying.
    /// Whatever judges takes a `Format`, and applies a correction from the format that brought it.
    #[derive(Default)]
    Format {
        /// What the first release wrote.
        One = "subgrant/1",
        /// Corrects how paths, command lines and names with dots are read.
        #[default]
        Two = "subgrant/2",
    }
}

impl Format {
    /// The format of a new run, and the rules that every live call must pass.
    pub const LATEST: Format = Format::Two;

    /// What every format's name starts with.
    pub const FAMILY: &str = "subgrant/";

    /// Whether `name` is that of a format which a later release brought.
    pub fn is_newer(name: &str) -> bool {
        let number = |name: &str| name.strip_prefix(Format::FAMILY)?.parse::<u32>().ok();
        number(name) > number(Format::LATEST.as_str())
    }
}
