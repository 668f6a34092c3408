//! Ruby: ``file:12:in `method': message (Class)``, then the frames, then its cause in the same form.

use super::Exception;

pub(super) fn find(text: &str) -> Option<Exception<'_>> {
    text.lines().rev().find_map(|line| {
        let line = line.trim_end().strip_suffix(')')?;
        let (_, said) = line.split_once(":in ")?.1.split_once("': ")?;
        let (message, class) = said.rsplit_once(" (")?;
        let is_constant = class.starts_with(char::is_uppercase) && !class.contains(' ');
        is_constant.then(|| Exception::new(class, message))
    })
}
