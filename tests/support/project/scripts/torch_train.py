"""Fits a line with PyTorch. Of the learning rates 0.0001, 0.1 and 0.95, only 0.1 gets there."""

import argparse

import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm


class Line(Dataset):
    def __init__(self, size):
        self.x = torch.randn(size, 4)
        self.y = self.x @ torch.tensor([[1.0], [-2.0], [3.0], [0.5]]) + 0.1 * torch.randn(size, 1)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.y[index]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--loss", choices=["mse", "l1"], default="mse")
    parser.add_argument("--nesterov", action="store_true")
    args = parser.parse_args()
    print(args)

    torch.manual_seed(0)
    loader = DataLoader(Line(256), batch_size=args.batch_size, shuffle=True, num_workers=2)
    held_out = Line(64)
    model = torch.nn.Linear(4, 1)
    criterion = torch.nn.MSELoss() if args.loss == "mse" else torch.nn.L1Loss()
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.1, nesterov=args.nesterov)

    for epoch in range(1, args.epochs + 1):
        total = 0.0
        bar = tqdm(loader, desc=f"Epoch {epoch}")
        for x, y in bar:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.item()
            bar.set_postfix(loss=loss.item())
        with torch.no_grad():
            val_loss = criterion(model(held_out.x), held_out.y)
        print(
            f"Epoch {epoch}/{args.epochs} | Train Loss: {total / len(loader):.4f} | Val Loss: {val_loss:.4f}"
        )


if __name__ == "__main__":
    main()
