//! A queue's `mask`, added to that of the defaults.

use std::sync::Arc;

use fancy_regex::Regex;
use rehop_core::filter::check_pointer;

use super::{Resolver, layers::Layers};
use crate::{
    Mask,
    file::syntax::{At, OrFalse, Text},
};

impl Resolver<'_> {
    /// A queue that names a mask of its own must not thereby show what the defaults hide.
    pub(super) fn mask(&mut self, queue: &str, layers: &Layers) {
        if let Some(OrFalse(None)) = layers.own.mask.value() {
            return;
        }
        let mut mask = Mask::default();
        for written in [layers.defaults, layers.own]
            .into_iter()
            .filter_map(|it| it.mask.enabled())
        {
            let names = written.headers.items().iter();
            mask.headers
                .extend(names.map(|name| name.value.0.to_lowercase()));
            for At {
                value: Text(pointer),
                at,
            } in written.json.items()
            {
                if let Err(fault) = check_pointer(pointer) {
                    self.add(at, fault.to_string(), "write a `/` before each step");
                }
                mask.json.insert(pointer.clone());
            }
            let patterns = written.patterns.items().iter();
            mask.patterns
                .extend(patterns.filter_map(|it| self.mask_pattern(it)));
        }
        if !mask.is_empty() {
            self.out.topology.masks.insert(queue.to_owned(), mask);
        }
    }

    /// Compiles each once, however many queues inherit it.
    fn mask_pattern(
        &mut self,
        At {
            value: Text(text),
            at,
        }: &At<Text>,
    ) -> Option<Arc<Regex>> {
        if let Some(compiled) = self.mask_patterns.get(text) {
            return compiled.clone();
        }
        let compiled = match Regex::new(text) {
            Ok(_) if text.is_empty() => Err("it is empty".to_owned()),
            compiled => compiled.map_err(|error| error.to_string()),
        };
        let compiled = compiled.map(Arc::new).map_err(|why| {
            let help = r"write a regular expression in single quotes, such as '\bDE\d{20}\b'";
            self.add(at, format!("this pattern cannot be used: {why}"), help);
        });
        self.mask_patterns
            .entry(text.clone())
            .or_insert(compiled.ok())
            .clone()
    }
}
