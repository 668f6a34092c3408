//! `${NAME}` and `${NAME:-default}`.

use std::{borrow::Cow, collections::BTreeMap};

/// Where variables come from: the given ones, or else the process's environment.
#[derive(Clone, Default)]
pub(super) struct Variables(Option<BTreeMap<String, String>>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum VariableError {
    Unset(Vec<String>),
    NotUnicode(String),
    Malformed,
    TooLong,
}

impl Variables {
    pub(super) fn give(&mut self, variables: impl Iterator<Item = (String, String)>) {
        self.0.get_or_insert_default().extend(variables);
    }

    /// Fills in the variables of one scalar. Their values are never read as YAML or expanded again.
    pub(super) fn expand<'a>(
        &self,
        text: &'a str,
        max_bytes: usize,
    ) -> Result<Cow<'a, str>, VariableError> {
        if !text.contains("${") {
            return Ok(Cow::Borrowed(text));
        }
        let (mut filled, mut unset, mut rest) = (String::new(), Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                filled.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (inside, after) = after.split_once('}').ok_or(VariableError::Malformed)?;
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, default)| (name, Some(default)));
            if !is_name(name) || inside.contains("${") {
                return Err(VariableError::Malformed);
            }
            filled.push_str(before);
            match (self.get(name)?, default) {
                (Some(value), None) => filled.push_str(&value),
                (Some(value), _) if !value.is_empty() => filled.push_str(&value),
                (_, Some(default)) => filled.push_str(default),
                (None, None) => unset.push(name.to_owned()),
            }
            if filled.len() > max_bytes {
                return Err(VariableError::TooLong);
            }
            rest = after;
        }
        if unset.is_empty() {
            Ok(Cow::Owned(filled + rest))
        } else {
            Err(VariableError::Unset(unset))
        }
    }

    fn get(&self, name: &str) -> Result<Option<String>, VariableError> {
        match &self.0 {
            Some(given) => Ok(given.get(name).cloned()),
            None => std::env::var_os(name)
                .map(|value| {
                    value
                        .into_string()
                        .map_err(|_| VariableError::NotUnicode(name.to_owned()))
                })
                .transpose(),
        }
    }
}

impl VariableError {
    /// What is wrong, and what to do.
    pub(super) fn explain(&self) -> (String, String) {
        match self {
            Self::Unset(names) => (
                match names.as_slice() {
                    [name] => format!("the variable `{name}` is not set"),
                    _ => format!("the variables `{}` are not set", names.join("`, `")),
                },
                "set it, or give a default, as in `${NAME:-default}`; `$${` is a literal `${`"
                    .to_owned(),
            ),
            Self::NotUnicode(name) => (
                format!("the variable `{name}` is not valid Unicode"),
                "set it to UTF-8 text".to_owned(),
            ),
            Self::Malformed => (
                "this is not a variable".to_owned(),
                "write `${NAME}` or `${NAME:-default}`; `$${` is a literal `${`".to_owned(),
            ),
            Self::TooLong => (
                "the variables make this value too long".to_owned(),
                "check what they are set to".to_owned(),
            ),
        }
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{VariableError::*, *};

    fn expand(text: &str) -> Result<String, VariableError> {
        let given = [("ENV", "prod"), ("EMPTY", ""), ("NESTED", "${ENV}")];
        let variables = Variables(Some(
            given.map(|(k, v)| (k.to_owned(), v.to_owned())).into(),
        ));
        variables.expand(text, 100).map(Cow::into_owned)
    }

    #[test]
    fn variables_and_defaults_are_filled_in_as_a_shell_would() {
        for (text, filled) in [
            ("a.${ENV}.${ENV}", "a.prod.prod"),
            ("${ENV:-dev}", "prod"),
            ("${GONE:-a:-b}", "a:-b"),
            ("${EMPTY:-dev}", "dev"),
            ("[${EMPTY}${GONE:-}]", "[]"),
            ("${NESTED}", "${ENV}"),
            ("^logs$ $ENV $$", "^logs$ $ENV $$"),
        ] {
            assert_eq!(expand(text).as_deref(), Ok(filled), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_filled_in_is_an_error() {
        assert_eq!(expand("${A}${B}"), Err(Unset(vec!["A".into(), "B".into()])));
        assert_eq!(expand(&"${ENV}".repeat(30)), Err(TooLong));
        for text in ["${", "${}", "${ENV", "${1A}", "${ENV-x}", "${A:-${ENV}}"] {
            assert_eq!(expand(text), Err(Malformed), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::file::tests::seeded())]

        #[test]
        fn any_text_can_be_escaped(text in "[$\\{\\}Aö:-]{0,12}") {
            prop_assert_eq!(expand(&text.replace("${", "$${")), Ok(text));
        }
    }
}
