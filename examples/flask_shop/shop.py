"""An ordinary Flask shop, with a login, CSRF protection and a database, that mounts the chat."""

from flask import Flask, redirect, render_template, request
from flask_login import LoginManager, UserMixin, current_user, login_user
from flask_sqlalchemy import SQLAlchemy
from flask_wtf import CSRFProtect
from sqlalchemy.orm import Mapped, mapped_column
from werkzeug.security import check_password_hash

from chatapp import Chat, Context, Customer, ToolError

db = SQLAlchemy()
login_manager = LoginManager()


class User(UserMixin, db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str]
    password_hash: Mapped[str]
    is_subscribed: Mapped[bool] = mapped_column(default=True)


class Product(db.Model):
    sku: Mapped[str] = mapped_column(primary_key=True)
    quantity: Mapped[int]


def get_current_customer() -> Customer | None:
    if current_user.is_authenticated:
        return Customer(id=current_user.get_id(), email=current_user.email)
    return None


chat = Chat(instructions="Help Acme's customers.", identify=get_current_customer)


@chat.tool(card="cards/stock.html")
def check_stock(sku: str) -> dict[str, int]:
    """How many of a product are left."""
    if not (product := db.session.get(Product, sku)):
        raise ToolError(f"We do not sell {sku}.")
    return {"quantity": product.quantity}


@chat.tool(approval="Unsubscribe from the newsletter?")
def unsubscribe(ctx: Context) -> str:
    """Stop the customer's newsletter."""
    db.session.get_one(User, int(ctx.customer.id)).is_subscribed = False
    db.session.commit()
    return "Unsubscribed."


def create_app(**config: object) -> Flask:
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///shop.db"
    app.config.from_prefixed_env()
    app.config.update(config)
    db.init_app(app)
    login_manager.init_app(app)
    login_manager.user_loader(lambda user_id: db.session.get(User, int(user_id)))
    chat.init_app(app, url_prefix="/help/chat")
    CSRFProtect(app)
    with app.app_context():
        db.create_all()

    @app.get("/")
    def show_home():
        return render_template("home.html")

    @app.post("/login")
    def log_in():
        user = db.session.scalar(db.select(User).filter_by(email=request.form["email"]))
        if user and check_password_hash(user.password_hash, request.form["password"]):
            login_user(user)
        return redirect("/")

    return app
