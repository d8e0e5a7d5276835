//! The pages in real Chromium. These need `chromedriver`, and some `nginx`, on the `PATH`.

mod charts;
mod forms;
mod import;
mod incident;
mod live;
mod stories;
