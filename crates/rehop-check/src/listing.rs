//! Names in a sentence.

const MAX_LISTED: usize = 5;

/// `a`, `b` and `c`; a long list ends in how many more there are.
pub(crate) fn list(names: &[&str]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((first, more @ [_, ..])) => {
            format!("`{}` and {} more", first.join("`, `"), more.len())
        }
        _ => all(names),
    }
}

/// The text and then all the names, unless there are none.
pub(crate) fn note<'a>(text: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut names = Vec::from_iter(names);
    names.dedup();
    (!names.is_empty()).then(|| format!("{text} {}", all(&names)))
}

fn all(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [first @ .., last] => format!("`{}` and `{last}`", first.join("`, `")),
    }
}
