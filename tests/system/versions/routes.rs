//! Every writing route, and what a second editor does while the first has it open.

/// How the first editor acts.
pub enum Way {
    /// Opens a page, types, and presses the button with this value.
    Form(&'static str, &'static [(&'static str, &'static str)], &'static str),
    /// Previews a file with the rule `orders`, and applies it.
    Import,
    /// Makes the first call, and sends what its answer holds at a JSON pointer with the second.
    Api(&'static str, &'static str, &'static str),
}

pub struct Case {
    pub route: &'static str,
    pub way: Way,
    pub meanwhile: &'static str,
    /// What the page must then say of the change.
    pub shows: &'static str,
}

/// Routes with nothing that a second editor could change under them.
pub const WITHOUT_A_VERSION: [(&str, &str); 5] = [
    (
        "they store nothing of an app's or an account's",
        "POST /login, POST /logout, POST APP/preview, POST APP/explain, POST APP/import, \
         POST APP/refusals, POST API/refusals/search, \
         POST API/explain, POST API/diff, POST API/rules/{id}/keys/lookup, \
         POST APP/rules/{id}/keys/lookup, POST /api/v1/webhooks/{id}/test",
    ),
    (
        "they add a thing, and replace none",
        "POST /, POST /users, POST /tokens, POST /webhooks, POST APP/machines, POST APP/rules/new, \
         POST /api/v1/apps, POST /api/v1/users, POST /api/v1/tokens, POST /api/v1/webhooks, \
         POST API/agent-tokens, POST API/rules, POST APP/traffic",
    ),
    (
        "a reset undoes nobody's change; pages::customers tests that its page does one only once",
        "POST API/rules/{id}/keys/reset, POST APP/rules/{id}/keys/reset",
    ),
    ("the current password is the version", "POST /password"),
    (
        "the thing is never edited, so its id is its version",
        "DELETE API/agent-tokens/{id}, DELETE /api/v1/webhooks/{id}",
    ),
];

const SUBMIT: &str = r#"PUT $RULE {"rule": $THEIRS, "revision": "$REVISION"}"#;
const SUBMIT_IDLE: &str = r#"PUT $IDLE {"rule": $OTHER, "revision": "$OF_IDLE"}"#;
const PUSH: &str =
    r#"PUT $RULE/canary {"rule": $THEIRS, "revision": "$REVISION", "machines": ["web-1"]}"#;
const DISABLE: &str = "POST $RULE/disable";
const BY_LABEL: &str = r#"POST $RULE/disable {"machines": {"labels": {"zone": "b"}}}"#;
const ON_GONE: &str = r#"POST $IDLE/enable {"machines": ["gone"]}"#;
const BEHAVIOR: &str =
    r#"PUT /apps/shop/behaviors/busy {"action": {"kind": "text", "body": "Theirs"}}"#;
const SWITCH: &str = r#"PUT /apps/shop/switch {"state": "monitor"}"#;
const DEMOTE: &str = r#"PUT /users/ana {"role": "viewer"}"#;
const DEMOTE_TOKEN: &str = r#"PUT /tokens/$TOKEN {"role": "viewer"}"#;
const FILL_BLOG: &str = r#"POST /apps/blog/rules {"rule": $THEIRS}"#;

const TYPED: &[(&str, &str)] = &[("limits[0].threshold", "77"), ("machine", "web-1")];
const CHANGE: &str = "POST APP/rules/{id}/change";
const EDIT: &str = "POST APP/rules/{id}/edit";
const ROLLBACK: &str = "POST APP/rules/{id}/rollback";

pub fn cases() -> Vec<Case> {
    let form = |route, url, typed, button, meanwhile, shows| Case {
        route,
        way: Way::Form(url, typed, button),
        meanwhile,
        shows,
    };
    let confirm = |route, url, meanwhile, shows| form(route, url, &[], "", meanwhile, shows);
    let api = |route, (read, pointer), write, meanwhile| Case {
        route,
        way: Way::Api(read, pointer, write),
        meanwhile,
        shows: "",
    };
    let (rule, behavior) = (("GET $RULE", "/etag"), ("GET /apps/shop/behaviors/busy", "/etag"));
    let (user, token) = (("GET /users", "/users/1/etag"), ("GET /tokens", "/tokens/0/etag"));
    let (status, role) = (&[("action.status", "503")], &[("role", "operator")]);
    let password = &[("password", "another password")];
    vec![
        form(EDIT, "$RULE/edit", TYPED, "submit", SUBMIT, "Orders.theirs"),
        form(EDIT, "$RULE/edit", TYPED, "submit", DISABLE, "disabled on all machines"),
        form(EDIT, "$RULE/edit", TYPED, "submit-and-enable", BY_LABEL, "disabled where zone=b"),
        form(EDIT, "$RULE/edit?canary=$CANARY", TYPED, "canary", PUSH, "Orders.theirs"),
        form(EDIT, "$IDLE/edit", TYPED, "submit", "DELETE $IDLE", "deleted this rule"),
        confirm(CHANGE, "$IDLE/change?do=enable-all", SUBMIT_IDLE, "<ins>theirs</ins>"),
        confirm(CHANGE, "$RULE/change?do=enable-all", BY_LABEL, "disabled where zone=b"),
        confirm(CHANGE, "$IDLE/change?do=enable-all", "DELETE $IDLE", "deleted this rule"),
        confirm(CHANGE, "$RULE/change?do=disable-all", PUSH, "Orders.theirs"),
        confirm(CHANGE, "$RULE/change?do=clear-chosen&machine=gone", SUBMIT, "Orders.theirs"),
        confirm(CHANGE, "$RULE/change?do=withdraw-chosen&machine=web-1", PUSH, "Orders.theirs"),
        confirm(CHANGE, "$RULE/change?do=promote&canary=$CANARY", BY_LABEL, "where zone=b"),
        confirm(CHANGE, "$IDLE/change?do=delete", SUBMIT_IDLE, "Orders.theirs"),
        confirm(ROLLBACK, "$RULE/rollback?to=$FIRST", DISABLE, "disabled on all machines"),
        confirm(ROLLBACK, "$IDLE/rollback?to=$OF_IDLE", "DELETE $IDLE", "deleted this rule"),
        form(
            "POST APP/behaviors/edit",
            "/apps/shop/behaviors/edit?name=busy",
            status,
            "save",
            BEHAVIOR,
            "<del>Theirs</del>",
        ),
        confirm(
            "POST APP/behaviors/delete",
            "/apps/shop/behaviors/delete?name=busy",
            BEHAVIOR,
            "and text",
        ),
        form(
            "POST APP/switch",
            "/apps/shop/switch",
            &[("state", "off")],
            "",
            SWITCH,
            "someone set shop to “monitor only”",
        ),
        confirm(
            "POST APP/machines/forget",
            "/apps/shop/machines/forget?name=gone",
            ON_GONE,
            "enabled here",
        ),
        confirm(
            "POST APP/tokens/{id}/delete",
            "/apps/shop/tokens/$AGENT_TOKEN/delete",
            "DELETE /apps/shop/agent-tokens/$AGENT_TOKEN",
            "deleted this agent token",
        ),
        confirm("POST APP/remove", "/apps/blog/remove", FILL_BLOG, "with its 1 rule"),
        form("POST /users/{name}", "/users/ana", role, "", DEMOTE, "stored now:</b> viewer"),
        form("POST /users/{name}", "/users/ana", password, "password", DEMOTE, "now:</b> viewer"),
        confirm("POST /users/{name}/remove", "/users/ana/remove", DEMOTE, "now:</b> viewer"),
        form("POST /tokens/{id}", "/tokens/$TOKEN", role, "", DEMOTE_TOKEN, "now:</b> viewer"),
        confirm(
            "POST /tokens/{id}/remove",
            "/tokens/$TOKEN/remove",
            DEMOTE_TOKEN,
            "now:</b> viewer",
        ),
        confirm(
            "POST /webhooks/{id}/remove",
            "/webhooks/$HOOK/remove",
            "DELETE /webhooks/$HOOK",
            "deleted this webhook",
        ),
        confirm(
            "POST APP/history/{id}/undo",
            "/apps/shop/history/$UPDATE/undo",
            DISABLE,
            "disabled on all machines",
        ),
        api(
            "POST API/audit/{id}/undo",
            ("GET /apps/shop/audit/$UPDATE/undo", "/etag"),
            "POST /apps/shop/audit/$UPDATE/undo",
            DISABLE,
        ),
        Case {
            route: "POST APP/import/apply",
            way: Way::Import,
            meanwhile: SUBMIT,
            shows: "theirs",
        },
        api(
            "PUT API/rules/{id}",
            rule,
            r#"PUT $RULE {"rule": $MINE, "revision": "$REVISION"}"#,
            DISABLE,
        ),
        api("DELETE API/rules/{id}", ("GET $IDLE", "/etag"), "DELETE $IDLE", SUBMIT_IDLE),
        api("POST API/rules/{id}/enable", rule, "POST $RULE/enable", BY_LABEL),
        api("POST API/rules/{id}/disable", rule, DISABLE, SUBMIT),
        api("POST API/rules/{id}/clear", rule, "POST $RULE/clear", BY_LABEL),
        api("PUT API/rules/{id}/canary", rule, PUSH, PUSH),
        api("DELETE API/rules/{id}/canary", rule, "DELETE $RULE/canary", PUSH),
        api(
            "POST API/rules/{id}/canary/promote",
            rule,
            r#"POST $RULE/canary/promote {"revision": "$REVISION"}"#,
            PUSH,
        ),
        api(
            "POST API/rules/{id}/rollback",
            rule,
            r#"POST $RULE/rollback {"to": "$FIRST", "revision": "$REVISION"}"#,
            DISABLE,
        ),
        api(
            "PUT API/behaviors/{name}",
            behavior,
            r#"PUT /apps/shop/behaviors/busy {"action": {"kind": "json"}}"#,
            BEHAVIOR,
        ),
        api("DELETE API/behaviors/{name}", behavior, "DELETE /apps/shop/behaviors/busy", BEHAVIOR),
        api(
            "PUT API/switch",
            ("GET /apps/shop", "/switch_etag"),
            r#"PUT /apps/shop/switch {"state": "off"}"#,
            SWITCH,
        ),
        api(
            "DELETE API/machines/{name}",
            ("GET /apps/shop/machines", "/machines/0/etag"),
            "DELETE /apps/shop/machines/gone",
            ON_GONE,
        ),
        api("DELETE API", ("GET /apps/blog", "/etag"), "DELETE /apps/blog", FILL_BLOG),
        api(
            "POST API/apply",
            (r#"POST /apps/shop/diff {"version": 1, "rules": [{"rule": $MINE}]}"#, "/token"),
            r#"POST /apps/shop/apply?force=true {"version": 1, "rules": [{"rule": $MINE}]}"#,
            SUBMIT,
        ),
        api("PUT /api/v1/users/{name}", user, r#"PUT /users/ana {"role": "operator"}"#, DEMOTE),
        api(
            "PUT /api/v1/users/{name}/password",
            user,
            r#"PUT /users/ana/password {"password": "another password"}"#,
            DEMOTE,
        ),
        api("DELETE /api/v1/users/{name}", user, "DELETE /users/ana", DEMOTE),
        api(
            "PUT /api/v1/tokens/{id}",
            token,
            r#"PUT /tokens/$TOKEN {"role": "operator"}"#,
            DEMOTE_TOKEN,
        ),
        api("DELETE /api/v1/tokens/{id}", token, "DELETE /tokens/$TOKEN", DEMOTE_TOKEN),
    ]
}
