//! A handle for one interface method.

use std::fmt;
use std::sync::Arc;

use crate::guard::split_method;
use crate::{Call, Guard, Permit, Refusal};

/// One interface method, from [`Guard::method`]. Clones are cheap.
#[derive(Clone)]
pub struct Method {
    guard: Guard,
    name: Arc<Name>,
}

/// One call of a method.
pub type MethodCall<'a> = Call<'a>;

struct Name {
    interface: Box<str>,
    method: Box<str>,
    signature: Option<Box<str>>,
}

impl Guard {
    /// A handle that applies method rules. Keep it: it follows rule changes.
    ///
    /// `method` may carry a signature, as in `place(java.lang.String,int)`.
    pub fn method(&self, interface: &str, method: &str) -> Method {
        let (method, signature) = split_method(method);
        let signature = signature.map(Box::from);
        let name = Name { interface: interface.into(), method: method.into(), signature };
        Method { guard: self.clone(), name: Arc::new(name) }
    }
}

impl Method {
    /// Enters the method, after waiting in any queue. It runs on any executor.
    pub async fn enter(&self) -> Result<Permit, Refusal> {
        self.call().enter().await
    }

    /// Enters the method without waiting. A call that would have to queue is refused.
    pub fn try_enter(&self) -> Result<Permit, Refusal> {
        self.call().try_enter()
    }

    /// Describes a call before entering.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        let Name { interface, method, signature } = &*self.name;
        self.guard.method_call(interface, method, signature.as_deref())
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Method({}.{})", self.name.interface, self.name.method)
    }
}
