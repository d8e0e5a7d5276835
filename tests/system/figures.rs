//! The manual's drawings. After a change to what they show, run `REDRAW=1 cargo test figures`.

mod algorithms;
mod goodput;
mod speed;

fn holds(name: &str, svg: &str) {
    let file = format!("{}/docs/images/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("REDRAW").is_some() {
        std::fs::write(&file, svg).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == svg, "{name} is out of date");
}
