//! Names in a sentence.

const MAX_LISTED: usize = 5;

/// `a`, `b` and `c`; a long list ends in how many more there are.
pub(crate) fn list(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [first @ .., last] if names.len() <= MAX_LISTED => {
            format!("`{}` and `{last}`", first.join("`, `"))
        }
        _ => format!(
            "`{}` and {} more",
            names[..MAX_LISTED].join("`, `"),
            names.len() - MAX_LISTED
        ),
    }
}
