// The cart is reloaded on every use, because another tab may have changed it.
const readCart = () => JSON.parse(localStorage.demoCart ?? "{}");
const getCartItems = () => Object.values(readCart());

function renderCartCount() {
  document.querySelector("#cart").value = getCartItems().reduce((sum, item) => sum + item.quantity, 0);
}
renderCartCount();
addEventListener("storage", renderCartCount);
addEventListener("pageshow", renderCartCount);

for (const button of document.querySelectorAll("[data-price]")) {
  button.addEventListener("click", () => {
    const { id, name, price } = button.dataset;
    const cart = readCart();
    cart[id] = { name, price: Number(price), quantity: (cart[id]?.quantity ?? 0) + 1 };
    localStorage.demoCart = JSON.stringify(cart);
    renderCartCount();
  });
}

function connectChat() {
  SupportChat.tool("get_cart", getCartItems);
  document.querySelector("[name=sign_out]")?.addEventListener("click", () => SupportChat.signOut());
}
if (window.SupportChat) connectChat();
else addEventListener("SupportChat:ready", connectChat);
