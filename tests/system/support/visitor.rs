//! A logged-in user of the pages over plain HTTP, who fills in forms as a browser would.

use serde_json::{Value, json};

use crate::support::{PASSWORD, TestApp, client};

pub struct Visitor {
    url: String,
    pub cookie: String,
}

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub location: String,
    pub html: String,
}

/// The fields that a browser would send, in order.
#[derive(Debug, Clone)]
pub struct Fields(Vec<(String, String)>);

impl Visitor {
    pub async fn log_in(app: &TestApp) -> Self {
        Self::log_in_as(app, "admin", PASSWORD).await.unwrap()
    }

    /// None if the login is refused.
    pub async fn log_in_as(app: &TestApp, name: &str, password: &str) -> Option<Self> {
        let login = client().post(format!("{}/login", app.url));
        let answer = login.form(&[("name", name), ("password", password)]).send().await.unwrap();
        let cookie = answer.headers().get("set-cookie")?.to_str().unwrap().split(';').next()?;
        Some(Self { url: app.url.clone(), cookie: cookie.to_owned() })
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        client().request(method, format!("{}{path}", self.url)).header("cookie", &self.cookie)
    }

    pub async fn get(&self, path: &str) -> Page {
        Page::from(self.request(reqwest::Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Page {
        Page::from(self.request(reqwest::Method::POST, path).form(fields)).await
    }

    /// Sends a form with the button whose value is `button`.
    pub async fn press(&self, path: &str, fields: &Fields, button: &str) -> Page {
        let fields = fields.clone().with("do", button);
        Page::from(self.request(reqwest::Method::POST, path).form(&fields.0)).await
    }

    /// Opens a confirmation, and presses its button.
    pub async fn confirm(&self, path: &str) -> Page {
        let asked = self.get(path).await;
        asked.assert_says("id=\"confirm\"");
        self.press(path, &asked.fields(), "").await
    }

    pub async fn follow(&self, page: Page) -> Page {
        assert_eq!(page.status, 303, "{}", page.html);
        self.get(&page.location).await
    }
}

impl Page {
    pub async fn from(request: reqwest::RequestBuilder) -> Self {
        let answer = request.send().await.unwrap();
        let location = answer.headers().get("location").map_or("", |it| it.to_str().unwrap());
        let (status, location) = (answer.status().as_u16(), location.to_owned());
        Self { status, location, html: answer.text().await.unwrap() }
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(unescape(&self.html).contains(text), "no {text:?} in:\n{}", self.html);
    }

    /// Reads the page's inputs. Users' text is escaped, so `<` and `>` only ever delimit tags.
    pub fn fields(&self) -> Fields {
        let mut fields: Vec<(String, String)> = Vec::new();
        let mut is_first_option = false;
        for (tag, text) in self.html.split('<').filter_map(|piece| piece.split_once('>')) {
            let attribute = |name: &str| {
                let rest = tag.split_once(&format!(" {name}=\""))?.1;
                Some(unescape(rest.split_once('"')?.0))
            };
            let (name, value) = (attribute("name"), attribute("value").unwrap_or_default());
            let is_choice = matches!(attribute("type").as_deref(), Some("checkbox" | "radio"));
            match (tag.split(' ').next().unwrap(), name) {
                ("input", _) if is_choice && !tag.ends_with(" checked") => {}
                ("input", Some(name)) => fields.push((name, value.replace(['\r', '\n'], ""))),
                ("textarea", Some(name)) => {
                    let text = unescape(text.strip_prefix('\n').unwrap_or(text));
                    fields.push((name, text.replace('\n', "\r\n")));
                }
                ("select", Some(name)) => {
                    fields.push((name, String::new()));
                    is_first_option = true;
                }
                ("option", _)
                    if std::mem::take(&mut is_first_option) || tag.ends_with(" selected") =>
                {
                    fields.last_mut().unwrap().1 = value;
                }
                _ => {}
            }
        }
        Fields(fields)
    }
}

impl Fields {
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }
}

fn unescape(html: &str) -> String {
    [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")]
        .iter()
        .fold(html.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}

/// Rules that, between them, use every field and every word of the rule model, and values that a
/// form finds hard to hold. One needs the behaviour `busy`.
pub fn rules_with_every_field() -> Vec<Value> {
    let conditions = json!([
        {"key": "query.n", "op": "eq", "value": 42},
        {"key": "query.a b", "op": "ne", "value": ""},
        {"key": "header.etag", "op": "prefix", "value": "\"a\" "},
        {"key": "cookie.c", "op": "contains", "value": "line\r\nbreak\u{0}"},
        {"key": "path", "op": "regex", "value": "^/a\\d{1,3}<b>$"},
        {"key": "path.id", "op": "gt", "value": 1000},
        {"key": "query.n", "op": "ge", "value": "5"},
        {"key": "query.n", "op": "lt", "value": -0.125},
        {"key": "query.n", "op": "le", "value": u64::MAX},
        {"key": "caller", "op": "in", "value": ["a, b", "c d", 7, true, ""]},
        {"key": "method", "op": "not_in", "value": ["PUT"]},
        {"key": "ip", "op": "cidr", "value": ["10.0.0.0/8", "::1"]},
        {"key": "ip", "op": "not_cidr", "value": ["10.1.0.0/16"]},
        {"key": "host", "op": "present"},
        {"key": "entry", "op": "absent"},
    ]);
    let web_target = json!({"path": "/a/{id}/**", "methods": ["GET", "POST"], "case_sensitive": true,
        "relation": "or", "conditions": conditions});
    let per = json!({"key": ["ip", "query.a,b"], "missing": "skip", "max_keys": 1234,
        "show_values": true,
        "overrides": {"10.0.0.9|x = y ": 5000, format!("sha256:{}", "ab".repeat(32)): 0}});
    let web = json!({
        "name": "全部 \"fields\"", "description": " Two\r\nlines\n", "type": "web",
        "targets": [web_target, {"path": "/b", "relation": "or"}], "except": [web_target],
        "mode": "monitor", "traffic": "stress", "expires_at": "2999-01-31T18:00:00.25Z",
        "limits": [
            {"kind": "rate", "threshold": 9_007_199_254_740_991_u64, "period_ms": 90_000,
             "algorithm": "token_bucket", "burst": 20, "warmup_ms": 1500, "per": per,
             "cost": "query.n", "ban_ms": 172_800_000, "watch": web_target},
            {"kind": "rate", "threshold": 5, "algorithm": "queue", "max_wait_ms": 0, "cost": 2},
            {"kind": "rate", "threshold": 0, "algorithm": "fixed_window", "count_statuses": [401, 403]},
            {"kind": "concurrency", "threshold": 3, "period_ms": 60_000, "watch": {"path": "/w"},
             "per": {"key": "ip", "missing": "refuse", "overrides": {"10.0.0.1": 9}}},
            {"kind": "heap", "threshold_mb": 2048, "period_ms": 5000, "shed": "gradual"},
            {"kind": "cpu", "threshold_percent": 12.345, "period_ms": 1001, "shed": "gradual"},
            {"kind": "breaker", "error_percent": 50, "error_count": 0, "error_statuses": [502, 503],
             "slow_percent": 80.5, "slow_ms": 250, "period_ms": 20_000, "min_calls": 7,
             "open_ms": 3_600_000, "phases": 3, "phase_calls": 9},
            {"kind": "rate", "threshold": 500, "scope": "cluster", "strict": true},
            {"kind": "hint", "scope": "cluster", "max_ms": 1000, "on_429": true, "per": {"key": "host", "max_keys": 9}},
            {"kind": "dependencies", "resources": ["z, y", "a", "a"], "check_type": "key_resource",
             "key_resources": ["z, y"], "allow_override": true},
            {"kind": "dependencies", "check_type": "long_board", "key_resources": ["k"]},
            {"kind": "dependencies", "check_type": "skip"},
            {"kind": "storage", "store": "sessions", "threshold_percent": 0},
        ],
    });
    let method_target = json!({"interface": "com.acme.Orders", "method": "place(java.lang.String,int)",
        "conditions": [{"key": "args.-1.user.id", "op": "eq", "value": true}]});
    let method = json!({
        "name": "method", "type": "method", "traffic": "normal", "expires_at": "2001-01-31T18:00:00Z",
        "targets": [method_target, {"interface": "a.B", "method": "*"}],
        "except": [{"interface": "a.B", "method": "ping"}],
        "limits": [{"kind": "rate", "threshold": 1, "per": {"key": "args.0"}, "watch": method_target},
                   {"kind": "hint", "on_429": true}],
    });
    let actions = [
        (&web, json!({"kind": "default", "status": 503})),
        (&web, json!({"kind": "empty", "status": 204})),
        (&web, json!({"kind": "text", "body": ""})),
        (&web, json!({"kind": "text", "body": "\n</textarea> &amp;\r\n", "status": 200})),
        (&web, json!({"kind": "json", "body": "{\n  \"a\": 1\n}"})),
        (&web, json!({"kind": "xml", "body": "<a/>"})),
        (&web, json!({"kind": "redirect", "url": "https://status.test/?a=1&b=2", "status": 307})),
        (&web, json!({"kind": "behavior", "name": "busy"})),
        (&method, json!({"kind": "default"})),
        (&method, json!({"kind": "exception", "message": "Too\nbusy", "class": " a.Busy"})),
        (&method, json!({"kind": "value", "value": {"a": [1, null, "x"]}, "class": "a.B"})),
        (&method, json!({"kind": "value", "value": null})),
    ];
    let with_action = |(number, (rule, action)): (usize, (&Value, Value))| {
        let mut rule = rule.clone();
        rule["name"] = format!("{} {number}", rule["name"].as_str().unwrap()).into();
        rule["action"] = action;
        rule
    };
    actions.into_iter().enumerate().map(with_action).collect()
}
