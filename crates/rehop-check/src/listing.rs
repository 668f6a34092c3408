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

/// The text and then the names, unless there are none.
pub(crate) fn note<'a>(text: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut names = Vec::from_iter(names);
    names.dedup();
    (!names.is_empty()).then(|| format!("{text} {}", list(&names)))
}
