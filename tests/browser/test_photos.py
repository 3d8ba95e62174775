"""Attaching photos to a question."""

from base64 import b64encode

from playwright.sync_api import expect

from tests.browser.pages import ChatPage, ChatWidget, create_identity_token
from tests.support.images import create_image, create_phone_photo, get_request_images
from tests.support.waiting import wait_until

DISPATCH_FILE_EVENT_JS = """(box, [type, data]) => {
  const transfer = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (char) => char.charCodeAt(0));
  transfer.items.add(new File([bytes], `${type}.jpg`, { type: "image/jpeg" }));
  const options = { bubbles: true, clipboardData: transfer, dataTransfer: transfer };
  box.dispatchEvent(new (type === "paste" ? ClipboardEvent : DragEvent)(type, options));
}"""


def add_photos(chat, **files):
    payloads = [
        {"name": name, "mimeType": "image/jpeg", "buffer": data} for name, data in files.items()
    ]
    chat.root.get_by_label("Add a photo").set_input_files(payloads)


def get_previews(chat):
    return chat.root.get_by_role("button", name="Remove:")


def assert_photo_widths(chat, *widths):
    photos = chat.questions.last.get_by_role("img")
    expect(photos).to_have_count(len(widths))
    for index, width in enumerate(widths):
        expect(photos.nth(index)).to_have_js_property("naturalWidth", width)


def test_photos_can_be_picked_pasted_dropped_and_removed(chat, claude):
    add_photos(chat, phone=create_phone_photo(), mistake=create_image())
    for event_type, width in (("paste", 30), ("drop", 40)):
        chat.textbox.evaluate(
            DISPATCH_FILE_EVENT_JS, [event_type, b64encode(create_image(size=(width, 9))).decode()]
        )
    chat.get_button("Remove: mistake").click()
    expect(get_previews(chat)).to_have_count(3)
    claude.reply("That is a crack.")
    chat.ask_question("It came like this")
    chat.assert_finished_with("That is a crack.")
    assert_photo_widths(chat, 929, 30, 40)
    assert get_request_images(claude.requests[0])[0].getpixel((460, 20))[1] < 20  # The top is red.
    expect(get_previews(chat)).to_have_count(0)
    chat.assert_same_after_reload()


def test_rejected_upload_keeps_text_and_photos(profile, chat, claude):
    profile.allow_status(400)
    add_photos(
        chat,
        a=create_image(),
        b=create_image(),
        c=create_image(),
        d=create_image(),
        broken=b"Not a photo",
    )
    expect(chat.notice).to_contain_text("up to 4 photos")
    chat.submit_question("Look")
    expect(chat.notice).to_contain_text("up to 4 photos")
    chat.get_button("Remove: a").click()
    expect(chat.notice).to_be_empty()
    chat.submit_question("Look")
    expect(chat.notice).to_contain_text("can’t be read as a photo")
    expect(chat.textbox).to_have_value("Look")
    chat.get_button("Remove: broken").click()
    claude.reply("I see.")
    chat.ask_question("Look")
    assert_photo_widths(chat, 64, 64, 64)


def test_photo_can_be_added_after_module_load_failure(profile, chat):
    profile.allow_errors()
    profile.context.set_offline(True)
    add_photos(chat, mug=create_image())
    expect(chat.notice).to_contain_text("Check your connection")
    profile.context.set_offline(False)
    add_photos(chat, mug=create_image())
    expect(get_previews(chat)).to_have_count(1)


def test_widget_shows_photos_without_cookies(cookie_blocking_profile, server, host_site, claude):
    widget = ChatWidget(cookie_blocking_profile.open_tab(host_site.origin)).open()
    add_photos(widget, mug=create_image())
    claude.reply("A mug.")
    widget.ask_question("")
    widget.assert_finished_with("A mug.")
    assert_photo_widths(widget, 64)
    widget.page.reload()
    assert_photo_widths(widget, 64)


def test_unsent_photos_are_discarded_on_sign_out(widget, claude):
    widget.call_api("identify", create_identity_token())
    widget.open()
    add_photos(widget, private=create_image())
    expect(get_previews(widget)).to_have_count(1)
    widget.call_api("signOut")
    expect(get_previews(widget)).to_have_count(0)
    claude.reply("Hello.")
    widget.ask_question()
    widget.assert_finished_with("Hello.")
    assert get_request_images(claude.requests[0]) == []


def test_navigation_with_unsent_photos_shows_notice(widget, host_site):
    add_photos(widget.open(), mug=create_image())
    wait_until(lambda: '"hasPhotos":true' in widget.read_storage("sessionStorage"))
    widget.page.goto(f"{host_site.origin}/boots")
    expect(widget.notice).to_contain_text("add again any photos")
    add_photos(widget, mug=create_image())
    expect(get_previews(widget)).to_have_count(1)
    expect(widget.notice).to_be_empty()


def test_reload_after_upload_shows_no_notice(chat, claude):
    add_photos(chat, mug=create_image())
    expect(get_previews(chat)).to_have_count(1)
    claude.reply("A mug.")
    chat.ask_question("Look")
    chat.assert_finished_with("A mug.")
    expect(get_previews(chat)).to_have_count(0)
    chat.page.reload()
    assert_photo_widths(chat, 64)
    expect(chat.notice).to_be_empty()


def test_photo_upload_works_without_javascript(create_profile, server, claude):
    profile = create_profile(java_script_enabled=False)
    profile.allow_status(400)
    chat = ChatPage(profile.open_tab(f"{server.url}/"))
    add_photos(chat, broken=b"Not a photo")
    chat.textbox.fill("Look")
    chat.get_button("Send").click()
    expect(chat.notice).to_contain_text("can’t be read as a photo")
    expect(chat.textbox).to_have_value("Look")
    claude.reply("I see.")
    add_photos(chat, phone=create_phone_photo())
    chat.get_button("Send").click()
    chat.assert_finished_with("I see.")
    assert_photo_widths(chat, 929)
