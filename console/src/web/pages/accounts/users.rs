//! Users and API tokens. Their pages differ only in words, and in the secret that each one has.

use askama::Template;
use axum::Extension;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::routing::get;

use super::form::AccountForm;
use crate::Console;
use crate::accounts::Kind;
use crate::model::error::{Error, Result};
use crate::model::{Access, Account, Intent, Role};
use crate::web::pages::confirm::{Clash, Confirm, Confirmed, Dependent, Dependents, unless_gone};
use crate::web::pages::layout::{Ago, Flash, Frame, Page, Pager, Tone, names, render_as};
use crate::web::pages::session::PageRequest;

#[derive(Template)]
#[template(path = "accounts/list.html")]
struct ListPage {
    frame: Frame,
    kind: Kind,
    accounts: Vec<Account>,
    pager: Pager,
    input: AccountForm,
}

#[derive(Template)]
#[template(path = "accounts/edit.html")]
struct EditPage {
    frame: Frame,
    kind: Kind,
    account: Account,
    input: AccountForm,
    clash: Option<Clash>,
}

pub fn routes() -> axum::Router<Console> {
    let (user, token) = (Extension(Kind::User), Extension(Kind::Token));
    axum::Router::new()
        .route("/users", get(list).post(add).layer(user))
        .route("/users/{name}", get(open).post(change).layer(user))
        .route("/users/{name}/remove", get(ask_to_remove).post(remove).layer(user))
        .route("/tokens", get(list).post(add).layer(token))
        .route("/tokens/{id}", get(open).post(change).layer(token))
        .route("/tokens/{id}/remove", get(ask_to_remove).post(remove).layer(token))
}

async fn list(request: PageRequest, Extension(kind): Extension<Kind>) -> Page {
    kind.show_list(&request, AccountForm::blank(&request)).await
}

async fn add(request: PageRequest, Extension(kind): Extension<Kind>, body: Bytes) -> Page {
    let input = AccountForm::read(&request, &body)?;
    match kind.add(&request, &input).await {
        Ok(flash) => request.redirect(kind.url(), flash),
        Err(error) => kind.show_list(&request, input.refused(&error)).await,
    }
}

async fn open(request: PageRequest, Extension(kind): Extension<Kind>) -> Page {
    let account = request.console.accounts.find(&request.user, kind, &request.id).await?;
    kind.show(&request, form_of(&request, &account), account, None)
}

async fn change(request: PageRequest, Extension(kind): Extension<Kind>, body: Bytes) -> Page {
    let (accounts, admin, key) = (&request.console.accounts, &request.user, &request.id);
    let account = accounts.find(admin, kind, key).await?;
    let input = AccountForm::read(&request, &body)?;
    let seen = input.get("version");
    let is_password = kind == Kind::User && input.get("do") == "password";
    let changed = if is_password {
        let set = accounts.set_password(admin, key, input.get("password"), Intent::IfVersion(seen));
        let done = format!("Set the password of {key}, who is now logged out everywhere.");
        set.await.map(|_| Flash::done(done))
    } else {
        let set = async {
            accounts.change(admin, kind, key, input.access()?, Intent::IfVersion(seen)).await
        };
        set.await.map(|it| {
            let (name, access) = (&it.name, in_words(&it.access));
            if it.version() != seen {
                return Flash::done(format!("{name} is now {access}"));
            }
            let message = format!("Nothing changed. {name} is already {access}");
            Flash { tone: Tone::Warn, ..Flash::done(message) }
        })
    };
    // An admin who steps down can no longer open the list.
    let back = if kind == Kind::User && *key == admin.name { "/" } else { kind.url() };
    let (input, clash) = match changed {
        Ok(flash) => return request.redirect(back, flash),
        Err(Error::Changed(_)) if is_password => {
            (form_of(&request, &account), Some(kind.clash_in_question(&account)))
        }
        Err(Error::Changed(_)) => {
            let afresh = Some(format!("{}/{key}", kind.url()));
            let clash = Clash::in_form(&format!("changed this {}", kind.noun()), afresh)
                .with("Theirs, stored now", in_words(&account.access))
                .with("Yours", in_words(&input.access()?));
            // Having seen both, the admin may overwrite on purpose.
            (input.with("version", &account.version()), Some(clash))
        }
        Err(error) if is_password => (form_of(&request, &account).refused(&error), None),
        Err(error) => (input.refused(&error), None),
    };
    kind.show(&request, input, account, clash)
}

fn form_of(request: &PageRequest, account: &Account) -> AccountForm {
    AccountForm::showing(request, &account.access).with("version", &account.version())
}

fn in_words(Access { role, apps }: &Access) -> String {
    let apps = match &apps.0 {
        None => "all apps".to_owned(),
        Some(apps) if apps.is_empty() => "no app".to_owned(),
        Some(_) => apps.to_string(),
    };
    format!("{} of {apps}.", role.name())
}

async fn ask_to_remove(request: PageRequest, Extension(kind): Extension<Kind>) -> Page {
    kind.question(&request, false).await
}

async fn remove(request: PageRequest, Extension(kind): Extension<Kind>, seen: Confirmed) -> Page {
    let (accounts, admin, key) = (&request.console.accounts, &request.user, &request.id);
    let removed = async {
        let account = accounts.find(admin, kind, key).await?;
        accounts.remove(admin, kind, key, Intent::IfVersion(&seen.version)).await?;
        let done = if kind == Kind::User { "Removed" } else { "Revoked" };
        // Named again, since the account may have added more after the question.
        let (hooks, tokens) = accounts.added_by(admin, kind, &account).await?;
        let hooks = hooks.iter().map(|hook| format!("the webhook “{}”", hook.name));
        let tokens = tokens.iter().map(|token| format!("the API token “{}”", token.name));
        Ok(Flash::done(match names(hooks.chain(tokens)) {
            left if left.is_empty() => format!("{done} “{}”.", account.name),
            left => format!("{done} “{}”. What they added still works: {left}.", account.name),
        }))
    };
    match removed.await {
        Err(Error::Changed(_)) => kind.question(&request, true).await,
        removed => request.conclude(kind.url(), unless_gone(removed)),
    }
}

impl Kind {
    fn url(self) -> &'static str {
        if self == Self::User { "/users" } else { "/tokens" }
    }

    fn removal(self) -> &'static str {
        if self == Self::User { "Remove" } else { "Revoke" }
    }

    async fn add(self, request: &PageRequest, input: &AccountForm) -> Result<Flash> {
        let (admin, name, access) = (&request.user, input.get("name").trim(), input.access()?);
        let added = format!("Added the {} “{name}”.", self.noun());
        if self == Self::User {
            request.console.accounts.add_user(admin, name, input.get("password"), access).await?;
            return Ok(Flash::done(added));
        }
        let token = request.console.accounts.add_api_token(admin, name, access).await?.token;
        let secret = Some(("Send it as “Authorization: Bearer TOKEN”.", token));
        Ok(Flash { secret, ..Flash::done(added) })
    }

    async fn show_list(self, request: &PageRequest, input: AccountForm) -> Page {
        let accounts = request.console.accounts.list(&request.user, self).await?;
        let frame = request.section(self.url());
        let mut pager = Pager::new(&frame.live_url, self.noun());
        let accounts = pager.cut(accounts, |Account { id, name, access, .. }| {
            format!("{id} {name} {} {}", access.role.name(), access.apps)
        });
        render_as(input.status, &ListPage { frame, kind: self, accounts, pager, input })
    }

    fn show(
        self,
        request: &PageRequest,
        input: AccountForm,
        account: Account,
        clash: Option<Clash>,
    ) -> Page {
        let status = if clash.is_some() { StatusCode::CONFLICT } else { input.status };
        let frame = request.section(self.url());
        render_as(status, &EditPage { frame, kind: self, account, input, clash })
    }

    fn clash_in_question(self, account: &Account) -> Clash {
        let clash = Clash::in_question(&format!("changed this {}", self.noun()));
        clash.with("Stored now", in_words(&account.access))
    }

    async fn question(self, request: &PageRequest, is_again: bool) -> Page {
        let (accounts, admin, key) = (&request.console.accounts, &request.user, &request.id);
        let account = accounts.find(admin, self, key).await?;
        let (hooks, tokens) = accounts.added_by(admin, self, &account).await?;
        let hooks = hooks.iter().map(|hook| {
            Dependent::new(&hook.name, &hook.origin).at(format!("/webhooks/{}/remove", hook.id))
        });
        let tokens = tokens.iter().map(|token| {
            let url = format!("/tokens/{}/remove", token.id);
            Dependent::new(&token.name, in_words(&token.access)).at(url)
        });
        let consequence = match self {
            Self::User => "Their sessions end at once. This cannot be undone.",
            Self::Token => "Every request with it is refused from now on. This cannot be undone.",
        };
        let page = Confirm {
            clash: is_again.then(|| self.clash_in_question(&account)),
            question: format!("{} the {} “{}”?", self.removal(), self.noun(), account.name),
            sentence: Some(format!("{} is {}", account.name, in_words(&account.access))),
            consequence: consequence.to_owned(),
            dependents: vec![
                Dependents::new(
                    "Webhooks that they added",
                    "Each goes on sending until you delete it.",
                    hooks,
                ),
                Dependents::new(
                    "API tokens that they added",
                    "Each stays valid until you revoke it.",
                    tokens,
                ),
            ],
            version: account.version(),
            button: format!("{} the {}", self.removal(), self.noun()),
            ..Confirm::removal(request.section(self.url()), self.url())
        };
        page.show(accounts.remove(admin, self, key, Intent::DryRun).await)
    }
}

fn powers(role: &Role) -> &'static str {
    match role {
        Role::Viewer => "Sees rules, traffic and history, and changes nothing.",
        Role::Support => "Also searches refusals, and looks up and resets one customer's counts.",
        Role::Operator => "Also changes rules, canaries and the app's switch.",
        Role::Admin => "Also manages apps, users, tokens and webhooks.",
    }
}
