//! Compiles and runs the Rust examples of the manual.

#[doc = include_str!("../../docs/rust.md")]
mod rust {}

#[doc = include_str!("../../README.md")]
mod readme {}
