//! The console's secret, and the apps' keys that derive from it.

use tidegate_shared::protocol::ToConsole;

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::Shop;
use crate::support::{TestApp, tidegate};

/// As an agent gets it.
async fn key_of(console: &TestApp, app: &str, token: &str) -> String {
    let mut agent = Scripted::open(console, app, token).await.unwrap();
    agent.send(ToConsole::Hello(hello("web-1", "1"))).await;
    agent.apply().await.key.unwrap().into()
}

#[tokio::test]
async fn each_app_has_its_own_lasting_key_which_no_other_file_holds() {
    let mut shop = Shop::start().await;
    let blog = shop.add_app("blog").await;
    let first = key_of(&shop, "shop", &shop.agent_token).await;
    let of_blog = key_of(&shop, "blog", &blog).await;
    assert_ne!(first, of_blog);

    shop.delete("/apps/blog").await.ok();
    let blog = shop.add_app("blog").await;
    let of_new_blog = key_of(&shop, "blog", &blog).await;
    assert_ne!(of_new_blog, of_blog);

    shop.restart().await;
    assert_eq!(key_of(&shop, "shop", &shop.agent_token).await, first);
    assert_eq!(key_of(&shop, "blog", &blog).await, of_new_blog);

    let backup = tidegate().args(["backup", "copy.db"]).current_dir(shop.dir()).output().unwrap();
    assert!(backup.status.success());
    let file = shop.dir().join("tidegate.db-key");
    let secret = std::fs::read_to_string(&file).unwrap();
    assert_eq!(shop.files_holding(secret.trim()), [file.display().to_string()]);
    assert_eq!(shop.files_holding(&first), [""; 0]);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);

    std::fs::remove_file(&file).unwrap();
    shop.restart().await;
    assert_ne!(key_of(&shop, "shop", &shop.agent_token).await, first);
    assert_eq!(shop.log().matches("there was no key file").count(), 1);
}

#[tokio::test]
async fn a_damaged_key_file_is_set_aside_for_a_lasting_secret_and_can_be_put_back() {
    let mut shop = Shop::start().await;
    let file = shop.dir().join("tidegate.db-key");
    let secret = std::fs::read(&file).unwrap();
    let first = key_of(&shop, "shop", &shop.agent_token).await;
    std::fs::write(&file, "c0ffee5ec2e7").unwrap();
    shop.restart().await;
    let second = key_of(&shop, "shop", &shop.agent_token).await;
    assert!(shop.log().contains("tidegate.db-key is damaged") && second != first);
    let broken = shop.dir().join("tidegate.db-key.broken").display().to_string();
    assert_eq!(shop.files_holding("c0ffee5ec2e7"), [broken]);

    shop.restart().await;
    assert_eq!(key_of(&shop, "shop", &shop.agent_token).await, second);
    std::fs::write(&file, secret).unwrap();
    shop.restart().await;
    assert_eq!(key_of(&shop, "shop", &shop.agent_token).await, first);
}

#[tokio::test]
async fn an_unreadable_key_file_is_left_as_it_is_and_agents_still_get_their_rules() {
    let mut shop = Shop::start().await;
    let file = shop.dir().join("tidegate.db-key");
    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&file).unwrap();
    shop.restart().await;
    key_of(&shop, "shop", &shop.agent_token).await;
    assert!(shop.log().contains("cannot read the key file") && file.is_dir());
}
