//! The delegation draft's words for the constraints in a token.

named_enum! {
    /// The member that says what a token's constraint demands. These become ceilings. They are not
    /// the keys of argument rules, though some are spelled alike.
    ConstraintType {
        /// The most that one call may report.
        Max = "max",
        /// The least.
        Min = "min",
        /// A total for the token's life.
        MaxLifetime = "max_lifetime",
        /// A total for the token and all below it.
        MaxSubtree = "max_subtree",
        /// The values that may be reported.
        OneOf = "one_of",
        /// The values that may not.
        NotOneOf = "not_one_of",
        /// What the value must start with.
        Prefix = "prefix",
        /// The highest of an ordered list of levels.
        Rank = "rank",
    }
}
