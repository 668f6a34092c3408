use rehop_model::closest;

/// Comparing a name with every other is slow, so only this many findings of a rule get a guess.
const MAX_GUESSES: usize = 20;

#[derive(Default)]
pub(super) struct Guesses(usize);

impl Guesses {
    pub(super) fn help<'a>(
        &mut self,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        self.0 += 1;
        let guess = (self.0 <= MAX_GUESSES).then(|| closest(name, known))??;
        Some(format!("did you mean `{guess}`?"))
    }
}
