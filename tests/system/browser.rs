//! The pages in real Chromium. These need `chromedriver`, and some `nginx`, on the `PATH`.

mod charts;
mod import;
mod incident;
mod stories;
