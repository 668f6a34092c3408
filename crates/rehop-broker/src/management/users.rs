//! Users, and their permissions in the vhost. All but the first call take an administrator.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Access, Management, Request, Result};

/// A regular expression for each of the broker's three permissions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Permissions {
    pub configure: String,
    pub write: String,
    pub read: String,
}

#[derive(Debug, Clone, Deserialize)]
#[doc(hidden)]
pub struct User {
    pub name: String,
    pub tags: Vec<String>,
}

impl Management {
    /// The user that the API is called as.
    #[doc(hidden)]
    pub async fn own_user(&self) -> Result<User> {
        self.http
            .fetch(Request::get("ask for the user's tags", &["whoami"]))
            .await
    }

    /// The users that the broker itself keeps.
    #[doc(hidden)]
    pub async fn users(&self) -> Result<Vec<User>> {
        let request = Request::get("list the users", &["users"]).query("columns", "name,tags");
        self.http
            .fetch(request.write(Method::GET, Access::Administrator))
            .await
    }

    /// Each user that has permissions in the vhost, with them. A missing vhost has none.
    #[doc(hidden)]
    pub async fn permissions(&self) -> Result<Vec<(String, Permissions)>> {
        #[derive(Deserialize)]
        struct Entry {
            user: String,
            #[serde(flatten)]
            permissions: Permissions,
        }
        let request = self.read("list the permissions", "vhosts", &["permissions"]);
        let all: Option<Vec<Entry>> = self
            .http
            .find(request.write(Method::GET, Access::Administrator))
            .await?;
        Ok(all
            .into_iter()
            .flatten()
            .map(|it| (it.user, it.permissions))
            .collect())
    }

    /// Sets a user's permissions in the vhost, or with `None` takes the vhost away from them.
    #[doc(hidden)]
    pub async fn set_permissions(
        &self,
        user: &str,
        permissions: Option<&Permissions>,
    ) -> Result<()> {
        let request = self.read(
            &format!("set the permissions of user {user:?}"),
            "permissions",
            &[user],
        );
        let request = match permissions {
            Some(permissions) => request
                .write(Method::PUT, Access::Administrator)
                .body(serde_json::json!(permissions)),
            None => request.write(Method::DELETE, Access::Administrator),
        };
        self.http.change(request).await
    }
}
