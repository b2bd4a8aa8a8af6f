//! Enums whose values are fixed words in definitions, replies and stored data.

/// An enum with one spelling for each value.
pub trait Word: Copy + 'static {
    const ALL: &'static [Self];

    fn word(self) -> &'static str;

    /// Letter case is ignored. The error lists the words that are allowed.
    fn from_word(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|value| value.word().eq_ignore_ascii_case(text.trim()));
        found.copied().ok_or_else(|| {
            let words: Vec<_> = Self::ALL.iter().map(|value| value.word()).collect();
            format!("`{text}` is not one of: {}", words.join(", "))
        })
    }
}

/// Declares a [`Word`] enum that is also displayed, parsed and serialised by its words.
#[macro_export]
macro_rules! words {
    (
        $(#[$doc:meta])*
        $visibility:vis enum $name:ident { $($(#[$note:meta])* $value:ident = $word:literal,)+ }
    ) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash,
            serde::Serialize, serde::Deserialize, schemars::JsonSchema,
        )]
        $visibility enum $name { $($(#[$note])* #[serde(rename = $word)] $value,)+ }

        impl $crate::Word for $name {
            const ALL: &'static [Self] = &[$(Self::$value),+];

            fn word(self) -> &'static str {
                match self { $(Self::$value => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::Word::word(*self))
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::Word::from_word(text)
            }
        }
    };
}
