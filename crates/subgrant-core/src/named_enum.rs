/// Declares an enum whose variants are written as fixed words.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every variant, in the order declared.
            #[doc(hidden)]
            pub const ALL: &[$name] = &[$($name::$variant),*];

            /// Every variant's word, in the same order.
            #[doc(hidden)]
            pub const WORDS: &[&str] = &[$($text),*];

            /// The variant that is written as `text`.
            #[doc(hidden)]
            pub fn from_word(text: &str) -> Option<$name> {
                match text {
                    $($text => Some($name::$variant),)*
                    _ => None,
                }
            }

            /// The word that the ledger uses.
            pub fn as_str(self) -> &'static str {
                match self {
                    $($name::$variant => $text,)*
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<$name, $crate::Invalid> {
                $name::from_word(text).ok_or_else(|| {
                    let (words, text) = ($name::WORDS.join(", "), $crate::reason::quoted(text));
                    $crate::Invalid(format!("expected one of {words}, not {text}"))
                })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
