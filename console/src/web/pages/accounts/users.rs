//! Users and API tokens. Their pages differ only in words, and in the secret that each one has.

use askama::Template;
use axum::Extension;
use axum::body::Bytes;
use axum::routing::get;

use super::form::AccountForm;
use crate::Console;
use crate::accounts::Kind;
use crate::model::error::Result;
use crate::model::{Account, Role};
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::{Ago, Flash, Frame, Page, Pager, render, render_as};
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
    kind.show(&request, AccountForm::showing(&request, &account.access), account)
}

async fn change(request: PageRequest, Extension(kind): Extension<Kind>, body: Bytes) -> Page {
    let (accounts, admin, key) = (&request.console.accounts, &request.user, &request.id);
    let account = accounts.find(admin, kind, key).await?;
    let mut input = AccountForm::read(&request, &body)?;
    let changed = if kind == Kind::User && input.get("do") == "password" {
        let set = accounts.set_password(admin, key, input.get("password")).await;
        input = AccountForm::showing(&request, &account.access);
        set.map(|_| format!("Set the password of {key}, who is now logged out everywhere."))
    } else {
        let set = async { accounts.change(admin, kind, key, input.access()?).await }.await;
        set.map(|it| format!("{} is now {}: {}.", it.name, it.access.role.name(), it.access.apps))
    };
    // An admin who steps down can no longer open the list.
    let back = if kind == Kind::User && *key == admin.name { "/" } else { kind.url() };
    match changed {
        Ok(message) => request.redirect(back, Flash::done(message)),
        Err(error) => kind.show(&request, input.refused(&error), account),
    }
}

async fn ask_to_remove(request: PageRequest, Extension(kind): Extension<Kind>) -> Page {
    let name = request.console.accounts.find(&request.user, kind, &request.id).await?.name;
    let consequence = match kind {
        Kind::User => "Their sessions end at once. API tokens that they added stay valid.",
        Kind::Token => "Every request with it is refused from now on. This cannot be undone.",
    };
    render(&Confirm {
        question: format!("{} the {} “{name}”?", kind.removal(), kind.noun()),
        consequence: consequence.to_owned(),
        button: format!("{} the {}", kind.removal(), kind.noun()),
        ..Confirm::removal(request.section(kind.url()), kind.url())
    })
}

async fn remove(request: PageRequest, Extension(kind): Extension<Kind>) -> Page {
    let name = request.console.accounts.find(&request.user, kind, &request.id).await?.name;
    let removed = request.console.accounts.remove(&request.user, kind, &request.id).await;
    let done = if kind == Kind::User { "Removed" } else { "Revoked" };
    request.conclude(kind.url(), removed.map(|()| Flash::done(format!("{done} “{name}”."))))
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

    fn show(self, request: &PageRequest, input: AccountForm, account: Account) -> Page {
        let frame = request.section(self.url());
        render_as(input.status, &EditPage { frame, kind: self, account, input })
    }
}

fn powers(role: &Role) -> &'static str {
    match role {
        Role::Viewer => "Sees rules, traffic and history, and changes nothing.",
        Role::Operator => "Also changes rules, canaries and the app's switch.",
        Role::Admin => "Also manages apps, users, tokens and webhooks.",
    }
}
