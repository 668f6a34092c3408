from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel

app = FastAPI()


class Order(BaseModel):  # FastAPI answers 422 to any other body, which parks it at once
    item: str


@app.post("/orders", status_code=204)
def ship(
    order: Order,
    rehop_message_id: Annotated[str, Header()] = "",
    rehop_attempt: Annotated[int, Header()] = 1,
) -> None:
    if Path("closed").exists():  # wait, and spend no attempt
        raise HTTPException(503, "the warehouse is closed", {"Retry-After": "1"})
    if order.item not in Path("stock.txt").read_text().split():  # retry, then park
        raise HTTPException(409, f"no {order.item}", {"Rehop-Error-Class": "OutOfStock"})
    print(f"shipped {rehop_message_id} at attempt {rehop_attempt}", flush=True)
