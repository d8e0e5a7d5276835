//! Every route that a console serves.

use std::collections::BTreeSet;
use std::path::Path;

use reqwest::Method;

use super::shop::Shop;
use super::visitor::Visitor;

/// Spells out `APP` and `API`, which stand for an app's pages and its API.
pub fn in_full(route: &str) -> String {
    route.replace("APP", "/apps/{app}").replace("API", "/api/v1/apps/{app}")
}

/// The API describes itself. A router of pages cannot, so their paths come from the source, and
/// their methods from the answer to one that no route has.
pub async fn served(shop: &Shop) -> BTreeSet<(String, String)> {
    let mut routes = BTreeSet::from(
        ["openapi.json", "rules.schema.json"].map(|it| ("GET".to_owned(), format!("/api/v1/{it}"))),
    );
    for (path, item) in shop.get("/openapi.json").await.ok()["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        routes.extend(methods.map(|method| (method.to_uppercase(), format!("/api/v1{path}"))));
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("console/src");
    let mut files =
        ["server.rs", "web/pages.rs", "web/pages"].map(|name| source.join(name)).to_vec();
    let admin = Visitor::log_in(shop).await;
    while let Some(file) = files.pop() {
        if let Ok(entries) = file.read_dir() {
            files.extend(entries.map(|entry| entry.unwrap().path()));
            continue;
        }
        for call in std::fs::read_to_string(file).unwrap().split(".route(").skip(1) {
            let literal = call.trim_start().strip_prefix('"').expect("a route's path is a literal");
            let path = literal.split('"').next().unwrap();
            let answer =
                admin.request(Method::OPTIONS, &filled(path, "shop")).send().await.unwrap();
            let allowed =
                answer.headers().get("allow").unwrap_or_else(|| panic!("{path} is unserved"));
            let methods = allowed.to_str().unwrap().split(',');
            routes.extend(methods.filter(|it| *it != "HEAD").map(|it| (it.into(), path.into())));
        }
    }
    routes
}

/// Nothing but the app exists, so that the walk changes nothing that it depends on.
pub fn filled(pattern: &str, app: &str) -> String {
    let fill = |part| match part {
        "{app}" => app,
        _ if str::starts_with(part, '{') => "nothing",
        _ => part,
    };
    Vec::from_iter(pattern.split('/').map(fill)).join("/")
}
