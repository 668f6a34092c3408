//! A plan as a comment on a pull request.

/// The plan's text goes into a code block, in which no name from a broker is markup.
pub(super) fn render(text: &str, id: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    // A diff is coloured by each line's first character.
    let unindented = text
        .lines()
        .map(|line| line.strip_prefix("  ").unwrap_or(line));
    let lines = Vec::from_iter(unindented).join("\n");
    format!(
        "### rehop plan `{id}`\n\n{fence}diff\n{lines}\n{fence}\n\n\
         `rehop apply --expect {id}` changes nothing if the plan has become another one."
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_can_end_the_code_block() {
        let page = super::render("````\n  + queue <b>", "1f");
        assert!(
            page.contains("\n`````diff\n````\n+ queue <b>\n`````\n"),
            "{page}"
        );
    }
}
